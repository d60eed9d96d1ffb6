<mujoco model="point">
  <!-- A ball on two slides. It never touches a floor, so there is no floor and no drag. -->
  <option timestep="0.02" integrator="Euler">
    <flag island="disable"/>
  </option>
  <worldbody>
    <body name="ball" pos="0 0 0.1">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <geom name="ball" size="0.1" density="100" conaffinity="0" rgba="1 0.6 0.1 1"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="x" gear="2" ctrlrange="-1 1"/>
    <motor joint="y" gear="2" ctrlrange="-1 1"/>
  </actuator>
  <keyframe>
    <key name="standing" qpos="0 0"/>
  </keyframe>
</mujoco>
